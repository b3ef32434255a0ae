"""The `tag` task: split a raw sentence into words, and give each its part of speech."""

from kurabe.tasks.tag.task import Tag

__all__ = ["Tag"]
