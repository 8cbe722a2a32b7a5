"""What the page's terms mean, by the heading that each stands under."""

TERMS = {
    "Rank": (
        "By utility kept, among the defenses that stay within the budget. = marks a tie. "
        "In brackets are the best and the worst rank that the intervals allow."
    ),
    "Utility kept": (
        "How well the task can still be done: 0% is guessing, and 100% is as well as with the "
        "undefended data. In brackets is its 95% interval."
    ),
    "Leak share": (
        "How much of the secret the strongest attacker still finds. 100% is as much as in the "
        "undefended data. 0% is as much as the task's own answer gives away, which can be more "
        "than nothing, so a share can lie below 0%. With several secrets, the largest counts."
    ),
    "Leak budget": (
        "The most leak share that you accept, for one released row. Several rows of one person "
        "give away more."
    ),
    "Setting": (
        "Each defense is tried at several strengths. This is the one that keeps most within the "
        "budget or, if none is within it, the least leaky."
    ),
    "Validation bound": (
        "The upper end of the leak share's interval on validation rows, which are set aside for "
        "choosing. It decides whether a setting is within the budget, unless the budget is a "
        "proved one. The other figures are from "
        "separate test rows, so that the choice cannot flatter them."
    ),
    "Area": (
        "The utility that a defense keeps, averaged over all budgets from 0% to 100%. "
        "It compares defenses without choosing a budget."
    ),
    "Strongest attacker": (
        "The model that found most on validation rows. Its score on the test rows is the leak."
    ),
    "Attack to ceiling": (
        "The true leak share lies between what the attack found and the ceiling, which is proved: "
        "with 95% confidence no attacker can exceed it on one unseen row. Only some releases "
        "have one."
    ),
    "Board": (
        "The results that can be compared: those with the same data and attackers, and the same "
        "number of folds. A fold is one split of the rows into some for training and some for "
        "testing."
    ),
    "AUC": "How often a yes is put above a no: 0.5 is guessing, and 1 is perfect.",
    "MAP@5": "1 if the right person is the first guess, 1/2 if the second, and 0 past the fifth.",
    "word F1": "How well the guessed words match those of the text, from 0 to 1.",
    "recall@10": "The share of a row's ten nearest neighbours that are still found.",
    "nDCG@10": "How good the first ten results of a search are, from 0 to 1.",
    "accuracy": "The share of guesses that are right.",
    "Unseen": "A task that the defense was not told about.",
    "pooled": "The score of an attacker who adds up several rows of one person.",
    "label only": "An attacker who sees nothing but the task's true answer.",
}


def terms_in(heading: str) -> list[str]:
    return [term for term in TERMS if term.lower() in heading.lower()]
