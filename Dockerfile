FROM python:3.14-slim

ENV UV_SYSTEM_PYTHON=1 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1

# Dependencies come first, so that a change to the source rebuilds quickly.
WORKDIR /source
COPY pyproject.toml requirements.lock ./
RUN pip install --no-cache-dir --constraint requirements.lock uv
RUN uv pip install --torch-backend cpu --constraints requirements.lock --requirements pyproject.toml
COPY . .
RUN uv pip install --no-deps --build-constraints requirements.lock .

# A new volume takes its owner from the image's directory.
RUN useradd --create-home --uid 10001 pcompanion && install --directory --owner pcompanion /state
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/pcompanion
ENV PYTHONUNBUFFERED=1

ENTRYPOINT ["pcompanion"]
CMD ["--help"]
