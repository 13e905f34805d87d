"""A made-up server's history, with incidents that no detector can miss."""

import csv

import numpy as np

START, STEP = 1_767_571_200, 300
SPIKES = (1200, 1800)  # rows; each lasts six


def spiky_rows(seed=0):
    """Rows of time, cpu and memory."""
    cpu, memory = np.random.default_rng(seed).normal([[30], [60]], 1, (2, 2200))
    for spike in SPIKES:
        cpu[spike : spike + 6] += 60
    return [[START + STEP * row, *values] for row, values in enumerate(zip(cpu.tolist(), memory.tolist(), strict=True))]


def write_table(path, header, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path
