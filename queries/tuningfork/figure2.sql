-- The program's share of each 10 ms dips during a collection, but never below the promised 70%.
COPY (
  WITH pauses AS (SELECT * FROM intervals WHERE feed = 'metronome' AND name = 'Beat')
  SELECT ts, value, 'Mutator utilization' AS name FROM utilization(pauses, '10ms')
  UNION ALL BY NAME
  SELECT ts, value, name, 'right' AS axis FROM samples
  WHERE feed = 'metronome' AND name = 'Allocated Memory'
  UNION ALL BY NAME
  SELECT ts, dur, name FROM intervals WHERE feed = 'metronome' AND name = 'GC Cycle'
) TO 'figure2.svg' (
  FIGURE timeseries, STYLE lines, WIDTH 900, TITLE 'Utilization and memory over 11 collections',
  UNIT '%', Y_MIN 0, RIGHT_UNIT 'B', REFERENCE 0.7, REFERENCE_LABEL 'Promised 70%',
  COLORS 'Mutator utilization=red, Allocated Memory=blue, GC Cycle=yellow');
