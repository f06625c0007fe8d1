# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.12-slim AS build
WORKDIR /source
COPY requirements.lock ./
RUN python -m venv /opt/niadra && /opt/niadra/bin/pip install --no-cache-dir -r requirements.lock
COPY pyproject.toml requirements.txt README.md ./
COPY niadra_console niadra_console
COPY apps apps
COPY templates templates
COPY static static
# Set to "[pii]" for the second masking pass, or to "[demo]" for the demo.
ARG EXTRAS=""
RUN /opt/niadra/bin/pip install --no-cache-dir --constraint requirements.lock ".${EXTRAS}"

FROM python:3.12-slim
COPY --from=build /opt/niadra /opt/niadra
RUN useradd --system --uid 10001 --home-dir /data niadra && install -d -o niadra -m 700 /data
ENV PATH=/opt/niadra/bin:$PATH NIADRA_DATA_DIR=/data
USER niadra
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["niadra-console"]
CMD ["serve", "--bind", "0.0.0.0:8000"]
