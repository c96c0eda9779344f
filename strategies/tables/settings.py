"""The `tables` option of a role."""

from pydantic import Field

from gateway.toolkit.feature import Duration, Model, Section, Size

SMALLEST_OVERSIZE = 1_000


class TableSettings(Model):
    max_tables: int = Field(default=100, ge=1)
    """Tables that one caller may have."""
    max_bytes: Size = Field(default=2 * 1024**3, ge=1)
    """Their size as Parquet, for all the windows on one token together."""
    keep: Duration = Field(default=24 * 3600, gt=0)
    """How long a table or a recording lasts."""
    oversized: Size | None = Field(default=None, ge=SMALLEST_OVERSIZE)
    """A backend's result that is larger than this becomes a table, and the caller gets a preview."""


TABLES = Section(
    "tables", TableSettings, TableSettings, "Quotas and expiry of tables, and oversized results."
)
