# An LC filter in the circuit simulator ngspice, run with no wrapper script (needs ngspice)
#
# Install ngspice with your package manager, such as: apt install ngspice
# The targets are synthetic: they are ngspice's own results, rounded, for winding 1.5 ohm,
# inductance 1 mH, capacitance 22 uF and load 40 ohm.

seed: 1

simulator:
  command: ngspice -b filter.cir
  # Each run's folder gets this netlist, with the parameters filled in.
  templates: {filter.cir: ../examples/ngspice/filter.cir.tpl}
  timeout: 1m

parameters:
  winding: {log_uniform: [0.3, 10]}           # the coil's resistance, ohm
  inductance: {log_uniform: [3e-4, 3e-3]}     # henry
  capacitance: {log_uniform: [5e-6, 5e-5]}    # farad
  load: {log_uniform: [10, 100]}              # ohm

# ngspice prints its measurements as `name = value` lines, which need no reader.
outputs:
  v_final: {observed: 4.82, sd: 0.03}         # volts after 5 ms
  v_peak: {observed: 7.43, sd: 0.1}
  t_half: {observed: 1.69e-4, sd: 3%}         # seconds to reach 2.5 V
  # Seconds to reach 5.5 V. A well-damped filter never does, so this one is missing in part of
  # the prior. Such a run cannot match, but its other four values are kept and used.
  t_over: {observed: 2.93e-4, sd: 3%}
  # The largest current drawn, in amperes. ngspice gives it a minus sign.
  inrush: {read: -i_inrush, observed: 0.649, sd: 4%}

thresholds:
  implausibility: 3
