import sqlalchemy as sa
from alembic import op

revision = "cents"
down_revision = "grow"


def upgrade():
    op.alter_column("orders", "total", type_=sa.BigInteger, postgresql_using="total * 100")
