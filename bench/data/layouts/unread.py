"""Say why a folder gave no pairs, and what would."""

import re
from typing import NamedTuple

from bench.core.errors import InputError, counted, some
from bench.core.spec import DataSpec
from bench.data.layouts.listing import Listing
from bench.data.layouts.names import folder_of
from bench.data.layouts.roles import sort_files

FILES_SEARCHED = 5
OPENING_BYTES = 1 << 20
AS_SLICES = "Save each volume and its labels as a TIFF stack, or as a PNG for each slice."
AS_PICTURES = "Save the images and masks as PNG, TIFF or .npy files."


class NothingPairs(InputError):
    """No layout finds a labelled image in a folder."""


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    mark: bytes  # a regular expression that its content holds
    advice: str


FORMATS = (
    Format("VGG Image Annotator (VIA)", (".json", ".csv"), rb"shape_attributes", "In VIA, export as COCO."),
    Format("Supervisely", (".json",), rb'"classTitle"', "In Supervisely, export as masks or as COCO."),
    Format(
        "CVAT XML",
        (".xml",),
        rb"<annotations>",
        "In CVAT, export as 'Segmentation mask 1.1' or 'COCO 1.0', and tick 'Save images'.",
    ),
    Format(
        "Pascal VOC XML, which holds boxes only",
        (".xml",),
        rb"<bndbox",
        "Segmentation needs masks or polygons, so export those if the objects were outlined.",
    ),
    Format("Label Studio JSON", (".json",), rb'"(polygon|brush)labels"', "In Label Studio, export as COCO or PNG."),
    Format("NIfTI", (".nii", ".nii.gz"), b"", AS_SLICES),
    Format("DICOM", (".dcm", ".dicom"), b"", AS_SLICES),
    Format("NRRD or MetaImage", (".nrrd", ".mha", ".mhd"), b"", AS_SLICES),
    Format("MATLAB", (".mat",), b"", AS_PICTURES),
    Format("HDF5 or .npz", (".h5", ".hdf5", ".npz"), b"", AS_PICTURES),
    Format("GIS vectors", (".geojson", ".shp", ".gpkg"), b"", "Rasterise them to a GeoTIFF mask for each image."),
    Format("an archive", (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), b"", "Unpack it first."),
)


def unread_format(listing: Listing) -> NothingPairs | None:
    for form in FORMATS:
        for file in listing.with_suffix(*form.suffixes)[:FILES_SEARCHED]:
            with (listing.root / file).open("rb") as stream:
                if re.search(form.mark, stream.read(OPENING_BYTES)):
                    return NothingPairs(
                        f"{listing.root / file} is {form.name}. segbench does not read it. {form.advice}"
                    )
    return None


def nothing_pairs(listing: Listing, spec: DataSpec) -> NothingPairs:
    if not listing.images:
        return unread_format(listing) or NothingPairs(
            f"{listing.root} holds no images. They may be JPEG, PNG, TIFF, BMP, WebP, GIF, AVIF or .npy files."
        )
    images, masks = sort_files(listing, spec)
    folders = sorted({folder_of(path) or "." for path in listing.images})
    for key, stated, places in (("images", spec.images, images), ("masks", spec.masks, masks)):
        if stated and not places and spec.images != spec.masks:
            return NothingPairs(f"data.{key} = '{stated}' fits no image file. They lie in: {some(folders)}.")
    if error := unread_format(listing):
        return error
    finding = f"Found {counted(len(listing.images), 'image file')} in {listing.root}, but no labels that pair with "
    finding += f"them in the layout {spec.layout}." if spec.layout else "any."
    manifest = "list them in a manifest.csv with the columns image and mask"
    if images and masks:
        return NothingPairs(
            f"{finding} The names of {images[0].path} and {masks[0].path}, for example, share nothing that tells one "
            f"pair from another. Rename them alike, or {manifest}."
        )
    return NothingPairs(
        f"{finding} They lie in {some(folders)}, as {listing.images[0]} and {listing.images[-1]} do. Say which are "
        f"which with --set data.images=FOLDER --set data.masks=FOLDER, where a pattern such as '*_b.png' may stand for "
        f"a folder, or {manifest}."
    )
