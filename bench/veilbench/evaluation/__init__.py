"""Evaluates a release. One run passes through four files, and recording.py makes its record.

1. cross_validation.py fits the defense on each fold, and releases the fold's rows.
2. measure.py attacks each secret, and learns each task, in each fold.
3. model_selection.py finds each attacker's best model on the validation rows.
4. scoring.py scores the strongest on the test rows, and averages over the folds.
"""
