<workflow id="order" title="Order fulfilment" strict="true">
  <review owner="fulfilment" deputy="team_lead"/>
  <input name="order_number"/>
  <input name="customer"/>
  <input name="email" sensitive="true"/>
  <input name="amount" type="decimal"/>
  <input name="warehouse"/>
  <input name="address" type="object"/>
  <task type="call" id="reserve_stock" handler="reserve_stock" queue="warehouse">
    <review state="Ordered, not paid" next_step="Correct the warehouse to W-1, W-2 or W-3, then release."/>
    <param name="warehouse">{{ warehouse }}</param>
  </task>
  <task type="call" id="charge_card" handler="charge_card">
    <review owner="accounting" state="Stock reserved" target_id="PAY-{{ order_number }}"/>
    <param name="amount">{{ amount }}</param>
  </task>
  <task type="parallel" id="prepare">
    <branch>
      <task type="call" id="book_shipment" handler="book_shipment">
        <review state="Paid, not shipped" next_step="Check the address with the customer, correct it, then release."/>
        <param name="address">{{ address }}</param>
      </task>
    </branch>
    <branch>
      <task type="call" id="send_invoice" handler="send_invoice">
        <review owner="accounting" state="Paid, not invoiced" next_step="Release once the invoicing service is back."/>
      </task>
    </branch>
  </task>
  <task type="wait" id="await_delivery" signal="delivered"/>
</workflow>
