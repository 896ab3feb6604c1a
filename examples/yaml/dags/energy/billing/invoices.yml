dependencies:
  - usage
  - jobs/tariffs/publish_prices
bash_command: echo "write the invoices of {{ ds }}"
