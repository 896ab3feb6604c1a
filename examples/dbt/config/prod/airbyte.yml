airbyte_url: https://airbyte-prod.example.com
