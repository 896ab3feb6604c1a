airbyte_url: https://airbyte-dev.example.com
