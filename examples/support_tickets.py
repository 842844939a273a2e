"""Four-class text classification of support tickets, with default hyperparameters."""

from connection import post_json, submit_and_wait
from tecnomarket import generate_tickets

NEW_TICKETS = [
    "Why was my card charged for a camera that I cancelled?",
    "Two weeks on, the courier has not brought my parcel.",
    "The headset is too small, and I would like to send it back.",
    "My tablet keeps restarting and the battery is hot.",
]

request = {"data": {"rows": generate_tickets(1_200)}, "target": "team", "seed": 7}
job = submit_and_wait("/v1/jobs", request)
print(f"Defaults: {job['spec']['model']['output_activation']} with {job['spec']['loss']['name']}")
print(f"Accuracy on validation tickets: {job['result']['metrics']['accuracy']:.3f}")
print(job["diagnosis"]["detail"])

rows = [{"text": text} for text in NEW_TICKETS]
response = post_json(f"/v1/models/{job['result']['model_id']}/predict", {"rows": rows})
for text, team, probabilities in zip(
    NEW_TICKETS, response["predictions"], response["probabilities"], strict=True
):
    print(f"{team:10} {max(probabilities):4.0%}  {text}")
