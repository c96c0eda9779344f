NAMES = ["ann", "o'brien", "cy", "100%_sure"]
EVENTS = [
    {
        "eventId": n,
        "eventTime": f"2024-03-{1 + n % 9:02}T10:00:00Z",
        "sourceIp": f"192.0.2.{1 + n % 12}",
        "identity": {"userName": NAMES[n % 4]},
        "action": ["Get", "Put", "Delete"][n % 3],
        **({"error": "Denied"} if n % 5 == 0 else {}),
    }
    for n in range(300)
]
