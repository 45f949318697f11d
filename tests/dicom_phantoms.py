"""Any Volume as a generated DICOM series or study, written with pydicom alone."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import DSfloat

from glandfit.geometry import Grid, Volume

T2 = {
    "SeriesDescription": "t2_tse_tra",
    "ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"],
    "ScanningSequence": "SE",
    "EchoTime": 104,
    "RepetitionTime": 5000,
}
ADC = {
    "SeriesDescription": "ep2d_diff_tra_ADC",
    "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"],
    "ScanningSequence": "EP",
    "EchoTime": 63,
}
T1 = {"SeriesDescription": "t1_vibe", "ScanningSequence": "GR", "EchoTime": 2, "RepetitionTime": 5}
CT = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage, "SeriesDescription": "Pelvis"}

SAGITTAL = np.array([[-1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
CORONAL = np.array([[0.0, 0, 1], [1, 0, 0], [0, -1, 0]])


def named_uid(*words):
    """The same UID for the same words."""
    return uid.generate_uid(entropy_srcs=[repr(words)])


def tilted_grid(shape=(12, 64, 56), spacing=(3.0, 0.9, 1.0), pitch=0.0, yaw=0.0):
    """An axial grid, turned by degrees about the left axis and then the superior one."""
    (c, s), (d, t) = ((np.cos(each), np.sin(each)) for each in np.radians([pitch, yaw]))
    turn = np.array([[d, -t, 0], [t, d, 0], [0, 0, 1]]) @ [[1, 0, 0], [0, c, -s], [0, s, c]]
    return Grid.around([4.0, 21.0, -37.0], shape, spacing, turn @ np.eye(3)[:, ::-1])


def ellipsoid(grid, radii=(21.0, 16.0, 14.0), offset=(1.3, -2.1, 0.4)):
    """A mask with these x, y and z radii, a little off the grid's centre."""
    return Volume((((grid.points() - grid.centre - offset) / radii) ** 2).sum(-1) < 1, grid)


def noise(grid, seed=0):
    """A scan in which every slice differs."""
    return Volume(np.random.default_rng(seed).integers(0, 4000, grid.shape).astype("f4"), grid)


def series_datasets(volume, number=4, patient="P001", **attributes):
    """One classic MR image a slice: an axial T2 unless `attributes` say otherwise.

    Values are rounded to 16 bits. An attribute given as None is left out.
    """
    grid = volume.grid
    common = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": uid.MRImageStorage,
        "Modality": "MR",
        "Manufacturer": "Phantom",
        "PatientName": f"Phantom^{patient}",
        "PatientID": patient,
        "PatientBirthDate": "19500101",
        "PatientSex": "M",
        "PatientPosition": "HFS",
        "BodyPartExamined": "PROSTATE",
        "StudyInstanceUID": named_uid("study", patient),
        "StudyDate": "20240305",
        "StudyTime": "100000",
        "StudyID": "1",
        "AccessionNumber": "A1",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": named_uid("series", patient, number),
        "SeriesNumber": number,
        "SeriesDate": "20240305",
        "SeriesTime": f"10{number % 60:02}00",
        "FrameOfReferenceUID": named_uid("frame", patient),
        "PositionReferenceIndicator": "",
        "SequenceVariant": "SK",
        "ScanOptions": "",
        "MRAcquisitionType": "2D",
        "EchoTrainLength": 20,
        "ImageOrientationPatient": _decimals([*grid.directions[:, 2], *grid.directions[:, 1]]),
        "PixelSpacing": _decimals(grid.spacing[1:]),
        "SliceThickness": _decimals(grid.spacing)[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        **T2,
        **attributes,
    }
    datasets = []
    for index, pixels in enumerate(volume.array):
        own = {
            "SOPInstanceUID": named_uid(common["SeriesInstanceUID"], index),
            "InstanceNumber": index + 1,
            "ImagePositionPatient": _decimals(grid.to_points([index, 0, 0])),
            "PixelData": np.clip(np.round(pixels * 1.0), -32768, 32767).astype("<i2").tobytes(),
        }
        dataset = _item(**(own | common))
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        datasets.append(dataset)
    return datasets


def save(datasets, folder, prefix="IM"):
    """Write datasets into a folder, without extensions, and return the folder."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets):
        dataset.save_as(Path(folder, f"{prefix}{index:04}"), enforce_file_format=True)
    return Path(folder)


def write_series(folder, volume, number=4, **attributes):
    """Write a Volume as one series; see `series_datasets`."""
    return save(series_datasets(volume, number, **attributes), folder, f"S{number}_")


def write_study(folder, volume, patient="P001"):
    """Write a Volume as the axial T2 (series 4) of a study that has the usual other series."""
    folder, centre = Path(folder), volume.grid.centre
    small = Grid.around(centre, (6, 16, 16), (3, 2, 2))
    others = {
        1: (small, {"SeriesDescription": "localizer"}),
        3: (Grid.around(centre, (6, 16, 16), 3, SAGITTAL), {"SeriesDescription": "t2_tse_sag"}),
        5: (Grid.around(centre, (6, 16, 16), 3, CORONAL), {"SeriesDescription": "t2_tse_cor"}),
        7: (Grid.around(centre, (12, 32, 32), volume.grid.extent_mm / (12, 32, 32)), ADC),
        8: (small, T1),
    }
    for number, (grid, attributes) in others.items():
        write_series(folder / f"SE{number}", noise(grid), number, patient=patient, **attributes)
    write_series(folder / "SE4", volume, 4, patient=patient)
    (folder / "README.TXT").write_text("Exported by a PACS.")
    return folder


def enhanced(datasets):
    """The same images as one enhanced multi-frame MR file, its frames in the order given."""
    first = datasets[0]
    moved = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "MRTimingAndRelatedParametersSequence": ["RepetitionTime"],
    }
    gone = {"ImagePositionPatient", "EchoTime", "ScanningSequence", "RescaleSlope"}
    gone = gone.union(*moved.values())
    whole = _item(**{each.keyword: each.value for each in first if each.keyword not in gone})
    whole.file_meta = first.file_meta
    whole.SOPClassUID = uid.EnhancedMRImageStorage
    whole.NumberOfFrames = len(datasets)
    whole.PixelData = b"".join(each.PixelData for each in datasets)
    whole.SharedFunctionalGroupsSequence = [
        _item(**{name: [_item(**{k: first.get(k) for k in keys})] for name, keys in moved.items()})
    ]
    whole.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=each.ImagePositionPatient)],
            MREchoSequence=[_item(EffectiveEchoTime=float(each.EchoTime))],
            PixelValueTransformationSequence=[_item(RescaleSlope=each.get("RescaleSlope", 1))],
        )
        for each in datasets
    ]
    return whole


def _item(**attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def _decimals(values):
    return [DSfloat(round(float(value), 9), auto_format=True) for value in values]
