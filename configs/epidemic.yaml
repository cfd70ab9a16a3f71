# An individual-based epidemic: 23 inputs matched to 23 noisy counts, with replicates
#
# The observations are synthetic: one run, with seed 2020, at the values in brackets below.

seed: 1

simulator:
  command: "{{python}} ../examples/epidemic/model.py {{design}} {{results}}"
  batch: 1000             # one call makes this many runs
  replicates: 20          # runs of each design point, each with its own seed
  keep: none

parameters:
  community_rate: [0.1, 0.5]        # (0.3) infections a day from one case, in the community
  home_rate: [0.02, 0.15]           # (0.07) ... of each person at home
  school_rate: [0.05, 0.5]          # (0.3) ... at school
  work_rate: [0.05, 0.4]            # (0.15) ... at work
  child_susceptibility: [0.4, 1.2]  # (0.7) relative to adults
  elder_susceptibility: [0.8, 1.8]  # (1.4)
  latent_days: [2, 6]               # (3.2)
  infectious_days: [3, 8]           # (5.5)
  superspreading: [0, 1]            # (0.6) how much infectiousness differs between people
  child_symptoms: [0.1, 0.6]        # (0.3) the chance that an infection makes one ill
  adult_symptoms: [0.4, 0.8]        # (0.65)
  elder_symptoms: [0.6, 0.95]       # (0.8)
  silent_spread: [0.3, 1]           # (0.7) infectiousness without symptoms
  severity: [0.1, 0.6]              # (0.4) the share of ill elders who go to hospital
  isolation: [0, 0.8]               # (0.35) the share of ill people who stay at home ...
  isolation_delay: [1, 4]           # (2) ... after this many days
  lockdown_day: [10, 35]            # (19)
  lockdown_length: [10, 30]         # (17)
  distancing: [0.2, 0.9]            # (0.7) the fall in contacts during the lockdown
  school_closure: [0, 1]            # (0.8)
  shielding: [0, 0.9]               # (0.4) elders' further protection
  immune: [0, 0.3]                  # (0.1) the share who are immune on day 0 ...
  seeded: [0.01, 0.05]              # (0.03) ... and infected

# Cases are counted in four periods of 15 days. The sd is the error of counting alone: hmwave
# learns the epidemic's own randomness from the replicates, and adds it.
outputs:
  child_cases1: {observed: 5, sd: 1}
  child_cases2: {observed: 9, sd: 1}
  child_cases3: {observed: 2, sd: 1}
  child_cases4: {observed: 10, sd: 1}
  child_infected: {observed: 87, sd: 1}
  adult_cases1: {observed: 39, sd: 1}
  adult_cases2: {observed: 43, sd: 1}
  adult_cases3: {observed: 27, sd: 1}
  adult_cases4: {observed: 32, sd: 1}
  adult_infected: {observed: 232, sd: 1}
  elder_cases1: {observed: 14, sd: 1}
  elder_cases2: {observed: 28, sd: 1}
  elder_cases3: {observed: 17, sd: 1}
  elder_cases4: {observed: 23, sd: 1}
  elder_infected: {observed: 110, sd: 1}
  infected_by10: {observed: 87, sd: 1}
  infected_by25: {observed: 225, sd: 1}
  infected_by40: {observed: 304, sd: 1}
  early_admissions: {observed: 31, sd: 1}
  late_admissions: {observed: 32, sd: 1}
  households_hit: {observed: 180, sd: 1}
  peak: {observed: 57, sd: 1}
  last_prevalence: {observed: 41, sd: 1}

waves:
  runs: 120

stop:
  waves: 3                # to keep the demonstration short
