from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_create")]
    operations = [
        migrations.AddField("Visit", "device", models.CharField(max_length=9, default="desktop")),
        migrations.RenameField("Visit", "page", "path"),
        migrations.AlterField("Visit", "path", models.TextField(db_index=True)),
        migrations.AlterField("Visit", "seconds", models.BigIntegerField(default=0)),
        migrations.AlterField("Visit", "id", models.BigAutoField(primary_key=True)),
        migrations.RenameModel("Visit", "Hit"),
    ]
