"""Reading one output from files that a test has written."""

import netCDF4
import numpy as np

from hmwave.simulator.readers import Reading, read_outputs


def read(folder, returned=None, *, coordinates=None, missing=(), valid=None, **keys):
    """The value of the output `q`, or else the reason that it has none. Keywords are `read`'s."""
    reading = Reading(
        read=keys or None, coordinates=coordinates or {}, missing=list(missing), valid=valid
    )
    values, reasons = read_outputs({"q": reading}, folder, {}, returned)
    if reasons:
        return reasons["q"]
    return [None if np.isnan(v) else v for v in values["q"]] if coordinates else values["q"]


def read_text(folder, text, file="out.csv", **keys):
    (folder / file).write_text(text, "utf-8")
    return read(folder, file=file, **keys)


def write_netcdf(path, format="NETCDF4", **variables):
    """Each variable is (dimensions, values) or (dimensions, values, attributes)."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, (axes, values, *more) in variables.items():
            values, attributes = np.asarray(values), dict(*more)
            for axis, length in zip(axes.split(), values.shape, strict=True):
                if axis not in file.dimensions:
                    file.createDimension(axis, None if axis == "time" else length)
            kind = "i4" if values.dtype == np.int64 else values.dtype
            fill = attributes.pop("_FillValue", None)
            own = file.createVariable(name, kind, axes.split(), fill_value=fill)
            own[...] = values
            own.setncatts(attributes)
