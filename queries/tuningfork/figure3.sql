-- A 22.05 kHz task, folded so that late and long runs break the columns: 18 ms, then all 1.5 s.
COPY (
  SELECT ts, dur, name FROM intervals
  WHERE feed = 'audio' AND ts BETWEEN '13647.00369s' AND '13647.02178s'
) TO 'figure3.svg' (FIGURE oscilloscope, PERIOD '22050Hz', WIDTH 560, TITLE 'Every run in 18 ms')
BESIDE (
  SELECT ts, dur, name FROM intervals WHERE feed = 'audio'
) (FIGURE oscilloscope, STRIPS 100, WIDTH 560, TITLE 'The whole trace, overlaid');
