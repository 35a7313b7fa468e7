"""The shipped weights on routes that they were not fitted on, and no constant was chosen on."""

from collections import defaultdict
from pathlib import Path

import click
import fit
import places

from loop_closure_bovw import Config
from loop_closure_bovw.recognition.confidence import load_weights


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    kinds = defaultdict(list)
    for trial in places.unseen_trials(data, Config()):
        kinds[trial.kind].append(fit.run(trial, load_weights()))
    print("| Kind | Routes | Correct loops | False loops | Routes with one |")
    print("|---" * 5 + "|")
    for kind, scores in kinds.items():
        correct = sum(score.figures()["correct_loops"] for score in scores)
        false = [len(score.false) for score in scores if score.false]
        print(f"| {kind} | {len(scores)} | {correct} | {sum(false)} | {len(false)} |")


if __name__ == "__main__":
    main()
