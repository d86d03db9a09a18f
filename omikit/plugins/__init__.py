"""A user's strategy, learner, mechanism or metric: its code (``source``) and its options (``binding``)."""

from omikit.plugins.binding import (
    ConfiguredPlugin,
    configure_plugin,
    get_keyword_parameters,
    is_plugin_reference,
)
from omikit.plugins.objects import is_plugin_object, register_object
from omikit.plugins.source import Plugin, capture_plugin, isolate_plugins, reload_plugins, stop_plugin_import

__all__ = [
    "ConfiguredPlugin",
    "Plugin",
    "capture_plugin",
    "configure_plugin",
    "get_keyword_parameters",
    "is_plugin_object",
    "is_plugin_reference",
    "isolate_plugins",
    "register_object",
    "reload_plugins",
    "stop_plugin_import",
]
