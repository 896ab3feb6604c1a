enable: true
engine: airbyte
