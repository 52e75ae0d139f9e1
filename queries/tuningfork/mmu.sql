-- Minimum mutator utilization: the program's least share of any window, from 0.1 ms to 4 s wide.
COPY (
  WITH pauses AS (SELECT * FROM intervals WHERE feed = 'metronome' AND name = 'Beat'),
       widths AS (SELECT array_agg(1e5 * 10 ^ (n / 100.0)) FROM generate_series(0, 460) AS t(n))
  SELECT width, value FROM mmu(pauses, (SELECT * FROM widths))
) TO 'mmu.svg' (
  FIGURE timeseries, LOG_X, TITLE 'Minimum mutator utilization', X_LABEL 'width of the window',
  REFERENCE 0.7, REFERENCE_LABEL 'Promised 70%');
