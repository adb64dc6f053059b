"""Every setting, once. Each is a flag, a PCOMPANION_* variable and a key of a TOML file."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from pcompanion.core.errors import PCompanionError, UsageError
from pcompanion.core.property_texts import merged_properties

# These shape the stored counts, so they are stored with them.
STORED = ("window_days", "max_viewed", "max_bought", "partitions")
# These shape the lists. A state folder remembers them until they are given anew.
REMEMBERED = ("list_length", "list_types", "type_threshold", "new_share")
KEYS = ("read_key", "event_key", "admin_key")
TOPIC_NAME = r"^[a-zA-Z0-9._-]{1,200}$"
SERVICE_LINK_SCHEMES = ("tcp://", "udp://", "sctp://")
PROPERTY_FLAG, PROPERTY_VARIABLE = "--kafka-property", "PCOMPANION_KAFKA_PROPERTIES"


class ListShape(NamedTuple):
    length: int
    types: int = 0
    type_threshold: float = 0.0
    new_share: float = 0.0


class EnvironmentSource(EnvSettingsSource):
    """The PCOMPANION_* variables, without the PCOMPANION_PORT that Kubernetes injects for a Service of that name."""

    def __call__(self) -> dict[str, Any]:
        values = super().__call__()
        if str(values.get("port")).startswith(SERVICE_LINK_SCHEMES):
            del values["port"]
        return values


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PCOMPANION_", env_ignore_empty=True, frozen=True, extra="forbid", hide_input_in_errors=True
    )

    state: Path | None = Field(default=None, description="the state folder; with --kafka, a worker's local one")
    kafka: str | None = Field(default=None, description="HOST:PORT of a Kafka broker, or several with commas")
    # Every value is held as a secret, since a misspelt name would not say that it is one.
    kafka_properties: Annotated[dict[str, SecretStr], NoDecode] = Field(
        default_factory=dict, description="a librdkafka property, such as security.protocol=SSL; may be repeated"
    )
    window_days: int = Field(default=365, ge=1, le=100_000, description="days for which a session counts")
    max_viewed: int = Field(
        default=25, ge=1, le=1000, description="most distinct views of a session that is no crawler"
    )
    max_bought: int = Field(default=100, ge=1, le=1000, description="most distinct purchases of a session that counts")
    max_unknown_items: int = Field(
        default=250_000, ge=1, description="most item ids in events that no catalog record names"
    )
    partitions: int = Field(default=4, ge=1, le=256, description="partitions of the topics that pcompanion creates")
    list_length: int = Field(default=10, ge=1, le=100, description="complements in a list")
    list_types: int = Field(
        default=0, ge=0, le=50, description="interleave each list across this many types; 0 ranks freely"
    )
    type_threshold: float = Field(
        default=0, ge=0, le=100, description="interleave across the types within this distance, such as 1; 0 is off"
    )
    new_share: float = Field(
        default=0.1, ge=0, le=0.5, description="share of list places open to promising products without sales"
    )
    device: str = Field(default="cpu", description="where torch trains, such as cpu, cuda or cuda:1")
    fine_tune_seconds: float = Field(default=900, gt=0, description="seconds between fine-tunes in `serve`")
    host: str = Field(default="127.0.0.1", description="address on which `serve` listens; any but loopback needs keys")
    port: int = Field(default=0, ge=0, le=65535, description="HTTP port of `serve`; 0 takes any free one")
    read_key: SecretStr | None = Field(default=None, description="HTTP key for reading lists and metrics")
    event_key: SecretStr | None = Field(default=None, description="HTTP key for sending events")
    admin_key: SecretStr | None = Field(default=None, description="HTTP key for everything")
    hash_key_file: Path | None = Field(
        default=None, description="file that holds the secret for hashing shoppers' ids, outside the state"
    )
    log_format: Literal["text", "json"] = Field(default="text", description="text, or json for one object a line")
    topic_prefix: str = Field(
        default="pcompanion", pattern=TOPIC_NAME, description="start of every topic and group name"
    )
    clicks_topic: str | None = Field(default=None, pattern=TOPIC_NAME, description="events topic, if not PREFIX.clicks")
    catalog_topic: str | None = Field(
        default=None, pattern=TOPIC_NAME, description="products topic, if not PREFIX.catalog"
    )
    previous_inputs: str | None = Field(
        default=None, description="the cluster's present input topics, which this worker's are to replace"
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, EnvironmentSource(settings_cls)

    @property
    def list_shape(self) -> ListShape:
        return ListShape(self.list_length, self.list_types, self.type_threshold, self.new_share)

    def without_list_settings(self) -> Settings:
        """Return a copy for a reader that has to write: a writer would remember the list settings that it is given."""
        return Settings.model_construct(**{name: getattr(self, name) for name in self.model_fields_set - {*REMEMBERED}})

    def to_store(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in STORED}

    def with_stored(self, stored: Mapping[str, int], place: str) -> Settings:
        """These settings with the values that `place` stores. One given outright must agree with it."""
        for name in STORED:
            if name in self.model_fields_set and getattr(self, name) != stored[name]:
                elsewhere = "--topic-prefix" if self.kafka else "--state"
                raise PCompanionError(
                    f"{place} was made with {flag(name)} {stored[name]}, not {getattr(self, name)}. "
                    f"Leave the setting out, or start afresh under another {elsewhere}."
                )
        return self.model_copy(update={name: stored[name] for name in STORED})

    def for_child(self) -> bytes:
        """One line of JSON, for a pipe to a child process and for nowhere else: the secrets are in it."""
        properties = {name: value.get_secret_value() for name, value in self.kafka_properties.items()}
        return json.dumps(
            self.model_dump(mode="json", exclude_unset=True, exclude=set(KEYS)) | {"kafka_properties": properties}
        ).encode()


def flag(name: str) -> str:
    return PROPERTY_FLAG if name == "kafka_properties" else "--" + name.replace("_", "-")


def load_settings(flags: Mapping[str, Any], config: Path | str | None = None) -> Settings:
    """A flag wins over a variable, and a variable over the file."""
    config = os.environ.get("PCOMPANION_CONFIG") if config is None else config
    try:
        from_file = tomllib.loads(Path(config).read_text(encoding="utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings in {config}: {error}") from None
    from_file = {key.replace("-", "_"): value for key, value in from_file.items()}
    sources = {str(config): from_file, PROPERTY_VARIABLE: EnvironmentSource(Settings)(), PROPERTY_FLAG: flags}
    given = {name: value for source in sources.values() for name, value in source.items()}
    if "kafka_properties" in given:
        given["kafka_properties"] = merged_properties(sources)
    try:
        return Settings(**given)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise UsageError(f"{config} has the key {name!r}, which is no setting") from error
        # A table here may be Kafka's properties under the wrong heading, with their secrets.
        shown = "a table or a list" if isinstance(problem["input"], dict | list) else repr(problem["input"])
        shown = "not text" if name in KEYS else shown
        raise UsageError(f"The setting {name} ({flag(name)}) is {shown}: {problem['msg'].lower()}") from error
