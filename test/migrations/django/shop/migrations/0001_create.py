from django.db import migrations, models


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Visit",
            [
                ("id", models.AutoField(primary_key=True)),
                ("at", models.DateTimeField()),
                ("page", models.CharField(max_length=20)),
                ("status", models.IntegerField()),
                ("seconds", models.IntegerField(null=True)),
            ],
        )
    ]
