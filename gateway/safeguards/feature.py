from gateway.features import Feature, Handler
from gateway.safeguards import alerts, webhooks
from gateway.safeguards.settings import WEBHOOKS

feature = Feature(
    tools=[alerts.alert_raise, alerts.alert_list, alerts.alert_ack],
    services=[webhooks.webhooks],
    sections=[WEBHOOKS],
    handlers=[Handler("alert.raised", webhooks.announce_alert)],
)
