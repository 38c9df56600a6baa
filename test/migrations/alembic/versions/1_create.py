import sqlalchemy as sa
from alembic import op

revision = "create"
down_revision = None


def upgrade():
    op.create_table(
        "orders",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("placed", sa.DateTime, nullable=False),
        sa.Column("country", sa.String(2)),
        sa.Column("state", sa.Enum("open", "paid", name="order_state")),
        sa.Column("total", sa.Integer),
    )
