"""From a job request to a trained model. Nothing here accesses the store or the network.

The packages, from the bottom up; each imports only those before it:

schemas     the job request, the resolved spec, results and comparisons
scoring     validates predictions and labels, and reports their loss
model       the trained model, its file format and its predictions
planning    resolves a request into a spec, data splits and fitted features, before it is queued
evaluation  scores a model on labelled rows, and ranks the jobs of a comparison
drift       profiles a model's training data, and compares new rows with the profile
training    trains a spec as a resumable generator, and diagnoses the learning curve
"""
