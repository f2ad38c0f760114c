"""Flatten the tasks of a Label Studio JSON export into rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from jttm.study.io.chunks import ReadOptions, Record, column_key

ANNOTATION_KEYS = ("annotations", "completions")  # The second is from versions before 1.0.
ANSWER_KEYS = ("choices", "taxonomy", "rating")


def is_task(row: Record, options: ReadOptions) -> bool:
    """Return whether a row is a Label Studio task. It is not if it has a wanted column at its top level."""
    has_task_keys = isinstance(row.get("data"), dict) and any(isinstance(row.get(key), list) for key in ANNOTATION_KEYS)
    return has_task_keys and set(map(column_key, row)).isdisjoint(map(column_key, options.expected))


def flatten_tasks(tasks: Iterable[tuple[int, Record]], name: str, options: ReadOptions) -> Iterator[tuple[int, Record]]:
    """Yield each task's id and data, with a column for each question that holds its annotators' majority answer."""
    disagreements = 0
    for number, task in tasks:
        data = task.get("data")
        row = {key: value for key, value in task.items() if key == "id" or (options.keeps_everything and key != "data")}
        row |= data if isinstance(data, dict) else {}
        answers_by_question = _collect_answers(task)
        for question, answers in answers_by_question.items():
            if question in row:
                row[f"data.{question}"] = row.pop(question)
            row[question] = _majority(answers)
        disagreements += any(len(set(answers)) > 1 for answers in answers_by_question.values())
        yield number, row
    if disagreements and not options.keeps_everything:
        options.warnings.append(
            f"{name}: annotators disagree in {disagreements:,} of the tasks; each has the majority's answer, or no "
            "label after a tie"
        )


def _collect_answers(task: Record) -> dict[str, list[tuple[str, ...]]]:
    """Return each question's answers. Cancelled annotations do not count, nor any other beside a ground truth."""
    annotations = [item for key in ANNOTATION_KEYS for item in _objects(task.get(key)) if not item.get("was_cancelled")]
    ground_truth = [annotation for annotation in annotations if annotation.get("ground_truth")]
    answers = defaultdict(list)
    for annotation in ground_truth or annotations:
        for result in _objects(annotation.get("result")):
            if answer := _read_answer(result.get("value")):
                answers[str(result.get("from_name", "label"))].append(answer)
    return answers


def _read_answer(value: Any) -> tuple[str, ...]:
    """Return the chosen labels. A path in a taxonomy is one label, and an answer about a span of the text is none."""
    if not isinstance(value, dict) or "start" in value:
        return ()
    chosen: Any = next((value[key] for key in ANSWER_KEYS if value.get(key) is not None), [])
    choices = chosen if isinstance(chosen, list) else [chosen]
    labels = [" > ".join(map(str, choice)) if isinstance(choice, list) else str(choice) for choice in choices]
    return tuple(sorted(labels))


def _majority(answers: list[tuple[str, ...]]) -> str | list[str] | None:
    (answer, votes), *others = Counter(answers).most_common(2)
    if any(other_votes == votes for _, other_votes in others):
        return None
    return answer[0] if len(answer) == 1 else list(answer)


def _objects(value: Any) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
