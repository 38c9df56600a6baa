"""The host, port and user come from libpq's variables."""
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}}
INSTALLED_APPS = ["shop"]
TIME_ZONE = "UTC"
