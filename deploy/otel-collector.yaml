# Sends this machine's metrics, and those of the SDKs on it, to Sentinel: otelcol-contrib --config deploy/otel-collector.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
  hostmetrics:
    collection_interval: 15s
    scrapers: { cpu: {}, disk: {}, filesystem: {}, load: {}, memory: {}, network: {} }

processors:
  resourcedetection: # adds host.name, which names the entity
    detectors: [system]
    override: false

exporters:
  otlphttp/sentinel:
    endpoint: http://127.0.0.1:9464
    # headers:
    #   Authorization: Bearer ${env:SENTINEL_TOKEN}

service:
  pipelines:
    metrics:
      receivers: [otlp, hostmetrics]
      processors: [resourcedetection]
      exporters: [otlphttp/sentinel]
