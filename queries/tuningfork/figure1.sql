-- Collector pauses by phase, beside the allocation rate at three time scales.
COPY (
  SELECT dur, name FROM intervals
  WHERE feed = 'metronome' AND name IN ('Root Scan', 'Mark', 'Clear References', 'Sweep')
) TO 'figure1.svg' (FIGURE histogram, LOG_Y, WIDTH 500, TITLE 'Collector pauses')
BESIDE (
  WITH pauses AS (SELECT * FROM intervals WHERE feed = 'metronome' AND name = 'Beat'),
       bytes AS (SELECT * FROM samples WHERE feed = 'metronome' AND name = 'Total Allocated'),
       rate AS (SELECT ts, derivative(value) OVER (ORDER BY ts) AS value FROM snip(bytes, pauses))
  SELECT ts, convolve(value, '1ms') OVER w AS "1 ms",
             convolve(value, '10ms') OVER w AS "10 ms",
             convolve(value, '500ms', 'triangle') OVER w AS "500 ms"
  FROM rate WINDOW w AS (ORDER BY ts)
) (FIGURE timeseries, UNIT 'B/s', COLORS 'sky, blue, red', WIDTH 560,
   TITLE 'Allocation rate', X_LABEL 'time, with the pauses snipped out');
