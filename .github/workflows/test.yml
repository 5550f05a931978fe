name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  elasticsearch:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { elasticsearch: 8.19.19, python: "3.11" }
          - { elasticsearch: 9.5.3, python: "3.13" }
    services:
      elasticsearch:
        image: elasticsearch:${{ matrix.elasticsearch }}
        env:
          discovery.type: single-node
          cluster.routing.allocation.disk.threshold_enabled: "false"
          xpack.security.enabled: "true"
          xpack.security.http.ssl.enabled: "false"
          ELASTIC_PASSWORD: run-${{ github.run_id }}
          ES_JAVA_OPTS: -Xms2g -Xmx2g
        ports:
          - 127.0.0.1:9200:9200
    env:
      HYBRID_ES_TEST_ALL: "1"
      HYBRID_ES_TEST_URL: http://elastic:run-${{ github.run_id }}@127.0.0.1:9200
      HYBRID_ES_TEST_IMAGE: elasticsearch:${{ matrix.elasticsearch }}
      HYBRID_ES_TEST_SPARSE: ${{ github.workspace }}/.cache/splade
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: |
          scripts/install .venv --editable '.[all]' --group dev
          python .ci/splade.py "$HYBRID_ES_TEST_SPARSE"
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      - name: Lint and types
        run: ruff check && ruff format --check && mypy
      - name: Wait for the server, and see that it demands a password
        run: |
          curl -fsS --retry 90 --retry-delay 2 --retry-all-errors "$HYBRID_ES_TEST_URL/_cluster/health?wait_for_status=yellow"
          test "$(curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:9200)" = 401
      - name: Our requests, against the API specifications
        run: python scripts/check_api.py "$HYBRID_ES_TEST_URL"
      - name: Tests
        run: scripts/test
