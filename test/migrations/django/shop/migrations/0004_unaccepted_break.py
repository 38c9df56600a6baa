from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("shop", "0003_accepted_break")]
    operations = [migrations.RemoveField("Hit", "seconds")]
