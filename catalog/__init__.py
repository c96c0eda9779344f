"""Known servers, enrolment and import."""
