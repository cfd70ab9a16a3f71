[TITLE]
Three made-up streets that drain to one outfall, in a night's storm

[OPTIONS]
FLOW_UNITS LPS
INFILTRATION HORTON
FLOW_ROUTING KINWAVE
START_DATE 06/01/2023
START_TIME 22:00
END_DATE 06/02/2023
END_TIME 02:30
REPORT_STEP 00:01:00
WET_STEP 00:00:30
ROUTING_STEP 15

[RAINGAGES]
Roof INTENSITY 0:20 1 TIMESERIES Storm

[SUBCATCHMENTS]
;;name  gauge  outlet  ha  % paved    width m  slope %  kerb
North   Roof   J1      4   {{paved}}  160      1.5      0
East    Roof   J2      3   {{paved}}  120      1.0      0
South   Roof   J3      5   {{paved}}  250      0.8      0

[SUBAREAS]
;;name  n paved        n grass  storage paved mm  grass mm  % with none
North   {{roughness}}  0.15     {{storage}}       3         25  OUTLET
East    {{roughness}}  0.15     {{storage}}       3         25  OUTLET
South   {{roughness}}  0.15     {{storage}}       3         25  OUTLET

[INFILTRATION]
;;name  first mm/h  last mm/h    decay 1/h  days to dry
North   40          {{soakage}}  4          7  0
East    40          {{soakage}}  4          7  0
South   40          {{soakage}}  4          7  0

[JUNCTIONS]
J1 14 2
J2 13.5 2
J3 11 2

[OUTFALLS]
River 9 FREE

[CONDUITS]
C1      J1  J3     300  0.013  0  0
C2      J2  J3     250  0.013  0  0
Outlet  J3  River  200  0.013  0  0

[XSECTIONS]
C1      CIRCULAR  0.7  0  0  0
C2      CIRCULAR  0.7  0  0  0
Outlet  CIRCULAR  1.0  0  0  0

[TIMESERIES]
;;hours since the start, and mm/h
Storm 0:00 3
Storm 0:20 8
Storm 0:40 4
Storm 1:40 14
Storm 2:00 36
Storm 2:20 18
Storm 2:40 5

[REPORT]
LINKS Outlet
