"""From an image to faces and their vectors.

`face` has the types that callers use. `extraction` runs the steps: `search` finds faces, `quality` judges them, and
`features` describes their grey crops. `liveness` tells a live face from a photo of one. Pixels come from `imaging`.
Start at `networks.pipelines.Pipelines`, which builds all of this.
"""
