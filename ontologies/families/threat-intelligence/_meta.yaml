name: threat-intelligence
version: "1"
description: Adversaries, their techniques and the defences against them, after STIX 2 and ATT&CK.
