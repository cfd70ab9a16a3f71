# A storm sewer in EPA SWMM, matched to 15-minute flows with no wrapper script (needs swmm-toolkit)
#
# Install swmm-toolkit with: pip install 'hmwave[swmm]'
# The network and the meter's record are synthetic. The record is SWMM's own flow, plus noise, for
# paved 45, roughness 0.018, storage 1.5 and soakage 6.

seed: 1

simulator:
  # This is SWMM's own command line. With no binary output file, the series go into the report.
  command: >-
    {{python}} -c "from swmm.toolkit.solver import swmm_run; swmm_run('run.inp', 'run.rpt', '')"
  templates: {run.inp: ../examples/swmm/network.inp.tpl}
  timeout: 1m

parameters:
  paved: [20, 70]                         # per cent of the area
  roughness: {log_uniform: [0.01, 0.04]}  # Manning's n of the paving
  storage: [0.5, 3]                       # in the paving's hollows, mm
  soakage: {log_uniform: [2, 20]}         # into wet soil, mm/h

outputs:
  flow:
    coordinates:
      time: {file: ../examples/swmm/meter.csv}
    # The record has a gap marked -9999, and flows below the meter's limit, written <5.
    observed: {file: ../examples/swmm/meter.csv, value: Flow (l/s)}
    missing: -9999
    sd: 5%
    discrepancy: 2
    read:
      file: run.rpt
      format: table
      after: <<< Link Outlet >>>
      value: Flow
      axes: {time: "date(Date, '%m/%d/%Y') + Time"}
      # The meter logs the mean of the last 15 minutes, and SWMM reports every minute.
      align: mean
      stamp: end
