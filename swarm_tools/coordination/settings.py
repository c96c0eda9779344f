"""The `mail` section, and who may see more by peeking."""

from typing import Literal

from pydantic import Field

from gateway.toolkit.feature import Section, Size, Tidy


class MailSettings(Tidy):
    max_message: Size = 64 * 1024
    """The largest message."""
    max_unread: int = Field(default=10_000, ge=1)
    """Unread messages in one mailbox, beyond which senders are refused."""
    max_unread_size: Size = 32 * 1024 * 1024
    """The same, in bytes."""
    keep_read: int = Field(default=1_000, ge=0)
    """Read messages that a mailbox keeps, to be read again with `after`."""
    keep_proposals: int = Field(default=5_000, ge=1)
    """Closed proposals that `fracta_vote` can still show, besides those of existing epochs."""


MAIL = Section("mail", MailSettings, MailSettings, "The limits on mailboxes.")

PEEK: Section[str] = Section(
    "peek",
    Literal["own_rights", "everything"],
    lambda: "own_rights",
    "`everything` shows this role the words of agents that have used tools which it lacks.",
)
