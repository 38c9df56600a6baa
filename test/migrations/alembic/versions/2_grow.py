import sqlalchemy as sa
from alembic import op

revision = "grow"
down_revision = "create"


def upgrade():
    op.add_column("orders", sa.Column("channel", sa.Text, server_default="web"))
    op.alter_column("orders", "country", new_column_name="market", type_=sa.Text)
    op.alter_column("orders", "total", type_=sa.BigInteger, postgresql_using="total::bigint")
    op.alter_column(
        "orders",
        "placed",
        type_=sa.DateTime(timezone=True),
        postgresql_using="placed AT TIME ZONE 'UTC'",
    )
    with op.get_context().autocommit_block():
        op.execute("ALTER TYPE order_state ADD VALUE 'refunded'")
        op.create_index("orders_placed", "orders", ["placed"], postgresql_concurrently=True)
