-- Minimum mutator utilization: the program's least share of any window of each width.
COPY (
  WITH pauses AS (SELECT * FROM intervals WHERE feed = 'metronome' AND name = 'Beat')
  SELECT width, value FROM mmu(pauses, ARRAY[
    '200us', '500us', '700us', '1ms', '1.5ms', '2ms', '3ms', '5ms', '7ms', '10ms', '15ms', '20ms', '30ms',
    '50ms', '70ms', '100ms', '150ms', '200ms', '300ms', '500ms', '700ms', '1s', '2s', '4s'])
) TO 'mmu.svg' (
  FIGURE timeseries, LOG_X, TITLE 'Minimum mutator utilization', X_LABEL 'width of the window',
  UNIT '%', Y_MIN 0, Y_MAX 1, REFERENCE 0.7, REFERENCE_LABEL 'Promised 70%');
