# Three servers on one database, to try on one machine. See docs/deployment.md.
name: geostrata

x-strata: &strata
  build: .
  image: geostrata
  environment:
    STRATA_DB: postgresql://strata@catalog/strata
    PGPASSWORD: ${CATALOG_PASSWORD:?choose a password for PostgreSQL}
    AWS_ENDPOINT_URL: http://bucket:8333
    AWS_ACCESS_KEY_ID: strata
    AWS_SECRET_ACCESS_KEY: ${BUCKET_SECRET:?choose a secret for the bucket}
  depends_on:
    catalog: { condition: service_healthy }
    bucket: { condition: service_healthy }

services:
  catalog:
    image: postgres:17
    environment:
      POSTGRES_USER: strata
      POSTGRES_PASSWORD: ${CATALOG_PASSWORD}
    volumes: ["catalog:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, strata]
      interval: 2s
      retries: 30

  bucket:
    image: chrislusf/seaweedfs:4.18
    command: [server, -dir=/data, -master.telemetry=false, -master.volumeSizeLimitMB=1024, -s3]
    environment:
      AWS_ACCESS_KEY_ID: strata
      AWS_SECRET_ACCESS_KEY: ${BUCKET_SECRET}
    volumes: ["bucket:/data"]
    healthcheck:
      test: [CMD-SHELL, "echo s3.bucket.create -name segments | weed shell; wget -q -O- http://bucket:8333/status"]
      interval: 3s
      retries: 30

  # For `docker compose run --rm strata COMMAND`.
  strata:
    <<: *strata
    profiles: [tools]

  server:
    <<: *strata
    restart: unless-stopped
    deploy: { replicas: 3 }
    ports: ["127.0.0.1:8765-8767:8765"]

volumes:
  catalog:
  bucket:
