"""Describes everything that a program can rely on, and compares two such descriptions.

A surface maps each subject, such as `python > factmill > Mill > search > limit`, to claims about it.
A later surface is compatible if it keeps every subject and every claim, and asks nothing more of a caller.
"""

import inspect
import json
import pkgutil
from importlib import import_module

import typer
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel, TypeAdapter
from pydantic_settings import BaseSettings

import factmill
from factmill import Settings, models, testing
from factmill.cli.main import app
from factmill.telemetry import metrics
from tests import support
from tests.serving import client_of

STEP = " > "
REQUIRED = "required"
_UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_LIMITS = _UPPER_LIMITS + _LOWER_LIMITS
_PROTOCOL_METHODS = ("__enter__", "__exit__")
# These records are inputs although they allow unknown fields.
_OPEN_INPUTS = ("Artifact", "GivenContext")
# The embed stage and its topics exist only with an embedder. A model is not loaded until it is used.
_EMBEDDER = "unused"


def breaks(released, current):
    """One sentence for each change that could break a program written against `released`."""
    found = []
    for subject, claims in released.items():
        if subject in current:
            found += _changes(subject, claims, current[subject])
        elif _parent(subject) in current or _parent(subject) not in released:
            found.append(f"{subject}: is gone")
    for subject, claims in current.items():
        if subject not in released and _parent(subject) in released and REQUIRED in claims:
            found.append(f"{subject}: is new and required")
    return sorted(found)


def _parent(subject):
    return subject.rpartition(STEP)[0]


def _changes(subject, old, new):
    for claim in set(old) - set(new):
        is_restriction = claim == REQUIRED or claim.startswith(_LIMITS)
        if not is_restriction:
            yield f"{subject}: lost `{claim}`, and now has {sorted(new)}"
    for claim in set(new) - set(old):
        if claim == REQUIRED:
            yield f"{subject}: is now required"
        elif claim.startswith(_LIMITS) and not _is_looser(claim, old):
            yield f"{subject}: has the tighter limit `{claim}`"


def _is_looser(limit, old_claims):
    name, value = limit.split()
    old_values = [float(claim.split()[1]) for claim in old_claims if claim.startswith(f"{name} ")]
    if name in _UPPER_LIMITS:
        return any(float(value) >= old for old in old_values)
    return any(float(value) <= old for old in old_values)


def as_text(surface):
    """Sorted JSON with one subject on each line."""
    lines = [f"{json.dumps(subject)}: {json.dumps(claims)}" for subject, claims in sorted(surface.items())]
    return "{\n" + ",\n".join(lines) + "\n}\n"


class Surface:
    """Collects subjects and claims. A path is the tuple of a subject's steps."""

    def __init__(self, records=()):
        self._claims = {}
        self._records = set(records)

    def as_dict(self):
        return {subject: sorted(claims) for subject, claims in self._claims.items()}

    def add(self, path, *claims):
        self._claims.setdefault(STEP.join(path), set()).update(claims)

    def add_function(self, path, function):
        self.add(path, "async" if inspect.iscoroutinefunction(function) else "callable")
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
        for position, parameter in enumerate(parameters):
            self._add_parameter(path, parameter, position)

    def _add_parameter(self, path, parameter, position):
        default = REQUIRED if parameter.default is parameter.empty else f"default {parameter.default!r}"
        match parameter.kind:
            case parameter.POSITIONAL_ONLY:
                self.add((*path, parameter.name), f"position {position}", default)
            case parameter.POSITIONAL_OR_KEYWORD:
                self.add((*path, parameter.name), f"position {position}", "keyword", default)
            case parameter.KEYWORD_ONLY:
                self.add((*path, parameter.name), "keyword", default)
            case parameter.VAR_POSITIONAL:
                self.add((*path, "*"), f"position {position}")
            case parameter.VAR_KEYWORD:
                self.add((*path, "**"))

    def add_class(self, path, kind):
        """Members that come from pydantic or from Exception are theirs to keep, and are left out."""
        self.add(path, "class")
        if issubclass(kind, Exception):
            public = [base for base in kind.__mro__[1:] if base.__module__ == "builtins" or _is_exported(base)]
            self.add(path, *(f"is a {base.__name__}" for base in public))
            return
        is_model = issubclass(kind, BaseModel)
        if is_model:
            for name in kind.model_fields:
                self.add((*path, name), "attribute")
        else:
            self.add_function((*path, "__init__"), kind.__init__)
        for name in dir(kind):
            is_public = not name.startswith("_") or name in _PROTOCOL_METHODS
            if not is_public or (is_model and hasattr(BaseSettings, name)):
                continue
            if inspect.isroutine(getattr(kind, name)) and callable(getattr(kind, name)):
                self.add_function((*path, name), getattr(kind, name))
            else:
                self.add((*path, name), "attribute")

    def add_schema(self, path, schema, definitions, is_input, parents=()):
        """An input may come to accept more types. An output must keep exactly the types that it gives."""
        self.add(path)
        if "default" in schema and not isinstance(schema["default"], dict):
            self.add(path, f"default {json.dumps(schema['default'])}")
        types = set()
        for choice in _choices(schema):
            name = choice.get("$ref", "").rpartition("/")[2]
            record = name.removesuffix("-Input").removesuffix("-Output")
            # A section of the settings is always spelt out, since its class's name is not public.
            is_record = record in self._records and path[0] != "setting"
            if is_record or name in parents:
                types.add(record)
                continue
            choice = definitions.get(name, {}) | choice
            types.add(choice.get("type", "any"))
            self._add_contents(path, choice, definitions, is_input, (*parents, name) if name else parents)
        if is_input:
            self.add(path, *(f"accepts {name}" for name in types))
        else:
            self.add(path, f"gives {' or '.join(sorted(types))}")

    def _add_contents(self, path, schema, definitions, is_input, parents):
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        self.add(path, *(f"value {json.dumps(value)}" for value in values))
        if is_input:
            self.add(path, *(f"{name} {float(schema[name]):.15g}" for name in _LIMITS if name in schema))
        for name, field in schema.get("properties", {}).items():
            self.add_schema((*path, name), field, definitions, is_input, parents)
        for name in schema.get("required", ()):
            # A program can build any record itself, so a record may not gain a required field even as an output.
            if is_input or path[0] == "record":
                self.add((*path, name), REQUIRED)
            if not is_input:
                self.add((*path, name), "always present")
        for keyword, step in (("items", "[item]"), ("additionalProperties", "[value]"), ("propertyNames", "[key]")):
            if schema.get(keyword) and isinstance(schema[keyword], dict):
                self.add_schema((*path, step), schema[keyword], definitions, is_input, parents)


def _choices(schema):
    choices = schema.get("anyOf") or schema.get("oneOf")
    if not choices:
        return [schema]
    return [inner for choice in choices for inner in _choices(choice)]


def _is_exported(kind):
    return kind.__name__ in factmill.__all__


def describe():
    """The surface of the factmill that is imported. It runs commands in the working folder."""
    classes = _model_classes()
    records = [kind for kind in classes if issubclass(kind, BaseModel)]
    surface = Surface(kind.__name__ for kind in records)
    _add_python(surface, classes)
    _add_records(surface, records)
    _add_settings(surface, Settings.alone().model_dump(mode="json"))
    _add_command(surface, ("command", "factmill"), typer.main.get_command(app))
    _add_topics(surface)
    _add_templates(surface)
    _add_metrics(surface)
    with testing.Harness() as harness, client_of(harness.mill) as client:
        _add_attributes(surface, harness)
        _add_routes(surface, client)
        _add_tools(surface, client)
    return surface.as_dict()


def _model_classes():
    classes = []
    for found in pkgutil.walk_packages(models.__path__, "factmill.models."):
        for name, kind in inspect.getmembers(import_module(found.name), inspect.isclass):
            if kind.__module__ == found.name and not name.startswith("_"):
                classes.append(kind)
    return classes


def _add_python(surface, model_classes):
    for kind in model_classes:
        surface.add_class(("python", kind.__module__, kind.__name__), kind)
    for module in (factmill, testing):
        for name in module.__all__:
            path, member = ("python", module.__name__, name), getattr(module, name)
            if member in model_classes:
                surface.add(path, f"is {member.__module__}.{member.__name__}")
            elif inspect.isclass(member):
                surface.add_class(path, member)
            else:
                surface.add_function(path, member)
    for module, name in (("factmill", "__version__"), ("factmill.cli.main", "main")):
        if hasattr(import_module(module), name):
            surface.add(("python", module, name))


def _add_attributes(surface, harness):
    for path, instance in ((("factmill.testing", "Harness"), harness), (("factmill", "Mill"), harness.mill)):
        for name in vars(instance):
            if not name.startswith("_"):
                surface.add(("python", *path, name), "attribute")


def _add_records(surface, records):
    for kind in records:
        schema = kind.model_json_schema()
        is_input = kind.model_config.get("extra") == "forbid" or kind.__name__ in _OPEN_INPUTS
        surface.add_schema(("record", kind.__name__), schema, schema.get("$defs", {}), is_input)


def _add_settings(surface, defaults):
    schema = Settings.model_json_schema()
    surface.add_schema(("setting",), schema, schema["$defs"], is_input=True)
    _add_defaults(surface, ("setting",), defaults)
    for name in ("env_prefix", "env_nested_delimiter", "env_nested_max_split"):
        surface.add(("setting",), f"{name} {Settings.model_config[name]}")


def _add_defaults(surface, path, value):
    """A schema leaves out the defaults that a factory makes."""
    if isinstance(value, dict):
        surface.add(path)
        for name, inner in value.items():
            _add_defaults(surface, (*path, name), inner)
    else:
        surface.add(path, f"default {json.dumps(value)}")


def _add_command(surface, path, command):
    surface.add(path)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    for position, argument in enumerate(arguments):
        _add_command_parameter(surface, (*path, f"argument {position}"), argument)
    for option in options:
        for flag in (*option.opts, *option.secondary_opts):
            surface.add((*path, flag), "flag" if option.is_flag else "takes a value")
            _add_command_parameter(surface, (*path, flag), option)
    for name, inner in getattr(command, "commands", {}).items():
        _add_command(surface, (*path, name), inner)


def _add_command_parameter(surface, path, parameter):
    schema = TypeAdapter(parameter.type_descriptor.annotation).json_schema()
    surface.add_schema(path, schema, schema.get("$defs", {}), is_input=True)
    surface.add(path, REQUIRED if parameter.required else f"default {json.dumps(parameter.default, default=str)}")
    for limit, value in (("minimum", parameter.min), ("maximum", parameter.max)):
        if value is not None:
            surface.add(path, f"{limit} {value}")


def _add_topics(surface):
    for topic in json.loads(support.factmill("topics", "--json", "--set", f"embedder={_EMBEDDER}").stdout):
        surface.add(("topic", topic["topic"]), f"cleanup.policy {topic['config']['cleanup.policy']}")
    with testing.Harness(embedder=_EMBEDDER) as harness:
        for stage in harness.mill.status().stages:
            surface.add(("stage", stage.name))


def _add_templates(surface):
    listed = json.loads(support.factmill("templates", "--json").stdout)
    for name in listed["templates"]:
        surface.add(("template", name))
    for name in listed["workflows"]:
        surface.add(("workflow", name))


def _add_metrics(surface):
    """A scrape shows no labels for a metric that has no samples yet, so this reads the declarations."""
    for family in metrics.REGISTRY.collect():
        if family.name.startswith("factmill_"):
            _add_metric(surface, family)
    for declared in vars(metrics).values():
        if isinstance(declared, MetricWrapperBase):
            _add_metric(surface, declared.describe()[0], *declared._labelnames)
        elif hasattr(declared, "of") and not inspect.isclass(declared):
            _add_metric(surface, declared.of({}), *declared.labels)


def _add_metric(surface, family, *labels):
    name = f"{family.name}_total" if family.type == "counter" else family.name
    sampled = [label for sample in family.samples for label in sample.labels]
    surface.add(("metric", name), family.type, *(f"label {label}" for label in (*labels, *sampled)))


def _add_routes(surface, client):
    for method, path in _all_routes(client.app.routes):
        surface.add(("route", f"{method} {path}"))
    document = client.get("/openapi.json").json()
    definitions = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _add_operation(surface, ("route", f"{method.upper()} {path}"), operation, definitions)


def _all_routes(routes):
    """The application also has routes that OpenAPI leaves out."""
    for route in routes:
        if hasattr(route, "original_router"):
            yield from _all_routes(route.original_router.routes)
        else:
            yield from ((method, route.path_format) for method in route.methods)


def _add_operation(surface, route, operation, definitions):
    surface.add(route)
    for parameter in operation.get("parameters", ()):
        path = (*route, f"{parameter['in']} {parameter['name']}")
        surface.add_schema(path, parameter["schema"], definitions, is_input=True)
        if parameter.get("required"):
            surface.add(path, REQUIRED)
    body = operation.get("requestBody", {})
    if body.get("required"):
        surface.add((*route, "body"), REQUIRED)
    for media_type, content in body.get("content", {}).items():
        surface.add((*route, "body"))
        surface.add_schema((*route, "body", media_type), content.get("schema", {}), definitions, is_input=True)
    for status, response in operation["responses"].items():
        # Every route gives the same document for an error, so it is described once.
        path = (*route, status) if status.startswith("2") else ("route", "error")
        surface.add(path)
        for media_type, content in response.get("content", {}).items():
            surface.add_schema((*path, media_type), content.get("schema", {}), definitions, is_input=False)


def _add_tools(surface, client):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    reply = client.post("/mcp", json=request, headers={"Accept": "application/json, text/event-stream"})
    for tool in reply.json()["result"]["tools"]:
        surface.add_schema(("mcp tool", tool["name"]), tool["inputSchema"], {}, is_input=True)
