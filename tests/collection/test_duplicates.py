import shutil

import pytest
from PIL import Image

from one_jax import InputError
from tests.collection.albums import Album
from tests.tiny import photo


def test_copies_are_grouped_and_other_scenes_are_not(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    originals = [photo(scene, size=(320, 240)) for scene in range(8)]
    for scene, picture in enumerate(originals):
        picture.save(album.photos / f"{scene}.png")
    shutil.copy(album.photos / "0.png", album.photos / "0-same.png")
    originals[1].resize((160, 120)).save(album.photos / "1-resized.png")
    originals[2].save(album.photos / "2-recompressed.jpg", quality=30)
    originals[3].transpose(Image.Transpose.ROTATE_90).save(album.photos / "3-turned.png")
    originals[4].crop((20, 8, 305, 222)).save(album.photos / "4-cropped.png")
    album.update()
    groups = [sorted(map(album.relative, group.paths)) for group in album.open().duplicates()]
    assert [[name[0] for name in group] for group in groups] == [[n, n] for n in "01234"]
    assert len(list(album.photos.iterdir())) == 13
    assert len(album.open().duplicates(threshold=0)) < 5


def test_one_photo_has_no_copies(tmp_path):
    album = Album.under(tmp_path, scenes=1, views=1)
    album.update()
    assert album.open().duplicates() == []
    with pytest.raises(InputError, match="use 0 to 1"):
        album.open().duplicates(threshold=2)


def test_two_shots_from_one_spot_are_not_copies(data, tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    for number in (100301, 100302, 110900, 110901):
        shutil.copy(data / "holidays" / "jpg" / f"{number}.jpg", album.photos)
    album.update()
    assert album.open().duplicates() == []
    assert len(album.open().duplicates(threshold=0.15)) == 2
