"""The former home of these names."""

from kurabe.tasks.tag.conllu import write_conllu

__all__ = ["write_conllu"]
