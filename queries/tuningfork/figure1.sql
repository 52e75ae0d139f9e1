COPY (SELECT dur, name FROM intervals WHERE feed = 'metronome' AND name IN ('Root Scan', 'Mark', 'Clear References', 'Sweep'))
TO 'figure1.svg' (FIGURE histogram, LOG_Y);
