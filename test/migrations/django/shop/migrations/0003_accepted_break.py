from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0002_grow")]
    operations = [
        migrations.AlterField("Hit", "status", models.TextField()),
        migrations.RunSQL("SELECT druid_evolve('visits')"),
    ]
