"""The trials. Each takes a site, randomness, a number of rounds and the results."""

from trials import clock, damage, disks, kills, serving

TRIALS = {
    "kills": kills.commands,
    "server": serving.kills,
    "backup": serving.backups,
    "full": disks.full,
    "read-only": disks.read_only,
    "damage": damage.files,
    "in-use": damage.in_use,
    "clock": clock.stepped_back,
}
