An LC filter and its load, switched on to a 5 V supply
* hmwave fills in the double braces. Single braces are ngspice's own, and stay.
.param supply=5
Vsupply in 0 pwl(0 0 1u {supply})
Rwinding in coil {{winding}}
Lcoil coil out {{inductance}}
Cfilter out 0 {{capacitance}}
Rload out 0 {{load}}

.tran 2u 5m
.meas tran v_final find v(out) at=5m
.meas tran v_peak max v(out)
.meas tran t_half when v(out)=2.5 rise=1
* A well-damped filter never reaches 5.5 V. ngspice then leaves this one out, and exits with 0.
.meas tran t_over when v(out)=5.5 rise=1
.meas tran i_inrush min i(Vsupply)
.end
