"""From merge request to Cloud Composer."""

__version__ = "0.1.0"
