# Elasticsearch and the service, for one machine. No password or key has a default: see docs/docker.md.
name: hybrid-es

services:
  elasticsearch:
    image: ${ELASTICSEARCH_IMAGE:-elasticsearch:9.5.3}
    environment:
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD:?choose a password for Elasticsearch}
      ES_JAVA_OPTS: -Xms1g -Xmx1g
    ports:
      - 127.0.0.1:${ELASTICSEARCH_PORT:-9200}:9200
    volumes:
      - elasticsearch:/usr/share/elasticsearch/data
    healthcheck:
      test: curl -fsu "elastic:$$ELASTIC_PASSWORD" "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"
      interval: 5s
      retries: 60

  search:
    image: hybrid-es:local
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        - BASE
    command: serve ${HYBRID_ES_INDEXES:-documents} --host 0.0.0.0
    environment:
      HYBRID_ES_URL: http://elasticsearch:9200
      HYBRID_ES_USER: elastic
      HYBRID_ES_PASSWORD: ${ELASTIC_PASSWORD:?choose a password for Elasticsearch}
      HYBRID_ES_READ_KEY: ${HYBRID_ES_READ_KEY:?choose a key for searching}
      HYBRID_ES_WRITE_KEY: # passed on if it is set
    ports:
      - 127.0.0.1:${HYBRID_ES_PORT:-8000}:8000
    volumes:
      - search:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      elasticsearch:
        condition: service_healthy

volumes:
  elasticsearch:
  search:
