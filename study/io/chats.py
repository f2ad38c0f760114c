"""Read a conversation, as written for fine-tuning a chat model, as a text and its label."""

from typing import Any

from jttm.study.io.chunks import Chunk, ReadOptions, column_key
from jttm.trainables.errors import InputError

CHAT_COLUMNS = ("messages", "conversations", "conversation", "contents")
USER_ROLES = ("user", "human")
ASSISTANT_ROLES = ("assistant", "gpt", "model")


def flatten_chats(chunk: Chunk, options: ReadOptions) -> Chunk:
    """Add the user's message as `text` and the assistant's as `label`, unless the table has those columns."""
    index = next((index for index, name in enumerate(chunk.names) if column_key(name) in CHAT_COLUMNS), None)
    if index is None or "text" not in options.expected or chunk.find("text") is not None:
        return chunk
    chats = chunk.column(index)
    questions = [_messages(chat, USER_ROLES) for chat in chats]
    for number, messages in zip(chunk.numbers, questions, strict=True):
        if len(messages) > 1 and options.text_column == "text":
            cause = f"the user has {len(messages)} messages; keep only the one to classify, and its answer"
            raise InputError(f"{chunk.source}, {chunk.unit} {number}: {cause}")
    for name, column in (("text", questions), ("label", [_messages(chat, ASSISTANT_ROLES) for chat in chats])):
        if any(column) and chunk.find(name) is None:
            chunk = chunk.with_column(name, [messages[-1] if messages else None for messages in column])
    return chunk


def _messages(chat: Any, roles: tuple[str, ...]) -> list[Any]:
    turns = [turn for turn in chat if isinstance(turn, dict)] if isinstance(chat, list) else []
    return [_content(turn) for turn in turns if str(turn.get("role") or turn.get("from")).lower() in roles]


def _content(turn: dict[str, Any]) -> Any:
    """Return a message's text, or a list of texts if it is written in parts."""
    content = turn.get("content", turn.get("value", turn.get("parts")))
    if not isinstance(content, list):
        return content
    return [part.get("text") or part if isinstance(part, dict) else part for part in content]
